x-chat: &chat
  image: REGISTRY/chat:1.0  # The same on both GPUs.
  restart: always

services:
  chat-a: *chat
  chat-b: *chat
  search:
    image: "${EMBED_IMAGE}"
  rerank:
    image: "${EMBED_IMAGE}"
  cache:
    image: REGISTRY/redis:7
