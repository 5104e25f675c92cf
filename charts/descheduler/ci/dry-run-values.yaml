# A dry run gets no RBAC permission to write.
cmdOptions:
  dry-run: true
