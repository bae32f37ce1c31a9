"""How ACL's objects draw themselves in a notebook."""
