"""The search over learning rate and architecture, on a store that has been ingested.

    ray job submit --working-dir . --runtime-env workflows/runtime-env.yaml -- \\
        python workflows/tune.py --store s3://my-bucket/store --trials 16

It takes the options of `yelp-ray tune`, and the job fails when that command would.
"""

from yelp_ray.cli import main_for

if __name__ == "__main__":
    main_for("tune")
