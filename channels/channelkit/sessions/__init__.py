"""Who is connected, the turn that each session is in, and the evidence of what Claude has seen."""
