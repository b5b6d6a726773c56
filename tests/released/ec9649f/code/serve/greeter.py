from ray import serve


@serve.deployment(ray_actor_options={"num_cpus": 0})
def greet():
    return "hello"


app = greet.bind()
