"""One module for each table. A framework is imported only inside the function that a worker calls,
so that no process holds two."""
