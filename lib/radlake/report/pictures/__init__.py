"""Pictures to check by: regions, brain masks, registrations and bias fields. They stay in the lake."""
