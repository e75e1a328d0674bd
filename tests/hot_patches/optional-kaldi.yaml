name: optional-kaldi
summary: Start without torchaudio's kaldi module.
edits:
  - file: qwen_tts/core/tokenizer_25hz/vq/speech_vq.py
    replace: import torchaudio.compliance.kaldi as kaldi
    with: |
      try:
          import torchaudio.compliance.kaldi as kaldi
      except ImportError:
          kaldi = None
