# The nodes have the dependencies (see cluster.yaml), and each job brings the code of the checkout.
# Keep credentials out of this file: Ray shows a job's runtime environment in its logs and its dashboard.
excludes: [.git, .venv, .tools, benchmarks, docs, tests]
env_vars:
  PYTHONUNBUFFERED: "1"
