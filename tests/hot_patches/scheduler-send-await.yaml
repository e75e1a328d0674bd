name: scheduler-send-await
summary: The socket's send is not awaitable with several tokenizer workers.
edits:
  - file: sglang/srt/managers/tokenizer_manager.py
    replace: await self.send_to_scheduler.send_pyobj($X)
    with: self.send_to_scheduler.send_pyobj($X)
    count: 2
