# Symptom: the server dies with "The expanded size of the tensor (816) must match the existing size (962)".
# Cause: the traceback ends in qwen2_vl.py, but the fault is the scheduler's. It expands the image tokens and
#   then truncates the prompt through the image. Clamping the slice in the model only hides that: the rows
#   that were cut off then overwrite the next request of the batch.
#   From 0.3.6 the request is aborted but keeps its prompt, which overruns its row of the token table.
# Reported in: SGLang 0.3.5, installed from source. That release's images are lmsysorg/sglang:v0.3.5-cu*.
format: 1
name: sglang-qwen2-vl-truncated-image
summary: Abort a prompt that its images make too long, instead of truncating it through an image.
links: [https://github.com/sgl-project/sglang/issues/2037]
requires: {sglang: ">=0.3.4.post1.dev0"}
fixed_when: {package: sglang, version: ">=0.3.6.post3"}
must_run: true

edits:
  - file: &scheduler sglang/srt/managers/scheduler.py
    in: Scheduler.handle_generate_request
    after: req.origin_input_ids = self.pad_input_ids_func($$$_)
    insert: |
      if len(req.origin_input_ids) > self.max_req_input_len:
          logger.warning("Aborting request %s: its images make the prompt too long.", req.rid)
          # An aborted request still goes through one prefill, so leave it a single text token.
          req.image_inputs = None
          req.origin_input_ids = recv_req.input_ids[:1]
          req.sampling_params.max_new_tokens = 0
          req.finished_reason = FINISH_ABORT()
          self.waiting_queue.append(req)
          return

asserts:
  - file: *scheduler
    in: Scheduler.handle_generate_request
    has: req.image_inputs = None
    count: 1

examples:
  - before: |
      from sglang.srt.managers.schedule_batch import FINISH_ABORT, logger

      class Scheduler:
          def handle_generate_request(self, recv_req, req):
              if req.image_inputs:
                  req.origin_input_ids = self.pad_input_ids_func(recv_req.input_ids, req.image_inputs)
              self.truncate_and_queue(req)
    after: |
      from sglang.srt.managers.schedule_batch import FINISH_ABORT, logger

      class Scheduler:
          def handle_generate_request(self, recv_req, req):
              if req.image_inputs:
                  req.origin_input_ids = self.pad_input_ids_func(recv_req.input_ids, req.image_inputs)
                  if len(req.origin_input_ids) > self.max_req_input_len:
                      logger.warning("Aborting request %s: its images make the prompt too long.", req.rid)
                      # An aborted request still goes through one prefill, so leave it a single text token.
                      req.image_inputs = None
                      req.origin_input_ids = recv_req.input_ids[:1]
                      req.sampling_params.max_new_tokens = 0
                      req.finished_reason = FINISH_ABORT()
                      self.waiting_queue.append(req)
                      return
              self.truncate_and_queue(req)

probes:
  - name: a prompt that would be cut inside its image is aborted, and harms no other
    script: probes/qwen2_vl_truncated_image.py
    base_fails: The expanded size of the tensor

smoke:
  entrypoint: [python3, -m, sglang.launch_server]
  command: [--model-path, "${MODEL:-Qwen/Qwen2-VL-7B-Instruct}", --tp, "${GPUS:-1}", --port, "30000",
            --context-length, "1024"]
  port: 30000
  gpus: "${GPUS:-1}"
  ipc: host
  env: {HF_TOKEN: "${HF_TOKEN:-}"}
  volumes: ["${HF_CACHE:-huggingface}:/root/.cache/huggingface"]
  ready: {path: /health_generate, timeout: 30m}
  requests:
    - name: an image that fits is answered
      path: /generate
      json:
        text: &prompt <|vision_start|><|image_pad|><|vision_end|>This picture shows
        image_data: {$image: {width: 280, height: 280, format: png}}
        sampling_params: {max_new_tokens: 4, ignore_eos: true}
      expect: {status: 200, json: {meta_info.finish_reason.type: length}}
    - name: an image of 1,369 tokens in a context of 1,024 is aborted
      path: /generate
      json:
        text: *prompt
        image_data: {$image: {width: 1036, height: 1036, format: png}}
        sampling_params: {max_new_tokens: 4}
      expect: {status: 200, json: {meta_info.finish_reason.type: abort}}
      base_fails: The expanded size of the tensor
