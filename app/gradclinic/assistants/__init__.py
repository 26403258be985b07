"""`gradclinic mcp`: the tools that coding assistants call."""
