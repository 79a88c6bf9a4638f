"""What every group of benchmarks shares: data, connections, timing and the report."""
