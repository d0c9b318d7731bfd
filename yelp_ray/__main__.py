from yelp_ray.cli import main

main()
