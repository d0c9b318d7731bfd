"""The weekly job: train the serving model's recipe on today's labels, and promote the result only if it is better.

    ray job submit --working-dir . --runtime-env workflows/runtime-env.yaml -- \\
        python workflows/weekly.py --store s3://my-bucket/store

It takes the options of `yelp-ray retrain`, and the job fails when that command would. The next night publishes.
"""

from yelp_ray.cli import main_for

if __name__ == "__main__":
    main_for("retrain")
