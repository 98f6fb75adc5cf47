SELECT key, person_id, details AS outcome FROM volumes
WHERE starts_with(details, '{"figures"') OR starts_with(details, '{"refusal"')
