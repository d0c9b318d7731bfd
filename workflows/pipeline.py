"""The whole job: ingest, train, score, predict and report.

    ray job submit --working-dir . --runtime-env workflows/runtime-env.yaml -- \\
        python workflows/pipeline.py s3://my-bucket/yelp --store s3://my-bucket/store

It takes the options of `yelp-ray run`, and the job fails when that command would.
"""

from yelp_ray.cli import main_for

if __name__ == "__main__":
    main_for("run")
