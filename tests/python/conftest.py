import hypothesis

# The same problems in every run. --hypothesis-profile=long draws more.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.register_profile("long", hypothesis.settings.get_profile("seeded"), max_examples=600)
hypothesis.settings.load_profile("seeded")
