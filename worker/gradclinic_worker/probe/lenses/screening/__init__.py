"""A short run of many edited forms of a script, to find the few that deserve a full one."""
