"""Whether something is firing: alerts, what opens and closes them, and what they say."""
