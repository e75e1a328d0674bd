name: null-temperature
summary: Take a temperature of null for the default.
edits:
  - file: chat/sampling.py
    replace: request.get("temperature", 1.0)
    with: 1.0 if request.get("temperature") is None else request["temperature"]
