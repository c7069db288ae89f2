//! Tools for pae: calculation, lists, CRM, search, shell, files and MCP.
