"""One module for each kind of work that is measured. A suite yields the sections of the report."""
