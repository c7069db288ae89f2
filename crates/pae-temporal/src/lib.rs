//! Runs pae plans on a Temporal cluster.
