"""The nightly job: follow the source, score what is new, and publish predictions.

    ray job submit --working-dir . --runtime-env workflows/runtime-env.yaml -- \\
        python workflows/nightly.py s3://my-bucket/yelp --store s3://my-bucket/store

It takes the options of `yelp-ray rescore`, and the job fails when that command would.
"""

from yelp_ray.cli import main_for

if __name__ == "__main__":
    main_for("rescore")
