//! A plan-and-execute agent engine: checked plans, parallel steps, re-planning and crash-safe runs.
