# On SGLang 0.5.10, /generate answers a null temperature with a 500. 0.5.11 falls back to the default.
format: 1
name: sglang-null-temperature
requires: {sglang: "<0.5.11"}

edits:
  - file: sglang/srt/sampling/sampling_params.py
    in: SamplingParams.__init__
    replace: self.temperature = temperature
    with: self.temperature = 1.0 if temperature is None else temperature

smoke:
  command: >-
    sglang serve --model-path /models/llama --device cpu --dtype float32 --attention-backend torch_native
    --grammar-backend none --disable-overlap-schedule --max-total-tokens 2048
  port: 30000
  shm_size: 1g
  network: none
  ready: {path: /health_generate}
  requests:
    - name: a chat is streamed to its end
      path: /v1/chat/completions
      json: {model: llama, stream: true, max_tokens: 4, ignore_eos: true, messages: [{role: user, content: Hello}]}
      expect: {json: {choices.0.finish_reason: length}}
    - name: a null temperature is answered
      path: /generate
      json: {text: Hello, sampling_params: {temperature: null, max_new_tokens: 4, ignore_eos: true}}
      expect: {json: {meta_info.completion_tokens: 4}}
      base_fails: not supported between instances of 'int' and 'NoneType'
