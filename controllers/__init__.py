"""What a controller is: bounds, policy, certificate, and the database that holds them."""
