"""What every kernel family works within: blocks, their stages, and the traffic between them."""
