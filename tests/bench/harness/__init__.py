"""What the demo, the benchmarks and the mailing-list studies all measure with."""
