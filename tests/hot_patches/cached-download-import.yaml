name: cached-download-import
summary: Drop an import that huggingface_hub no longer has. It is still called, so this is rejected.
edits:
  - file: diffusers/utils/dynamic_modules_utils.py
    delete: cached_download
