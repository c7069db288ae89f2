//! Plans, the plan checker and the run state machine of pae, free of I/O.
