#!/bin/bash
# Usage: setup.sh REGISTRY FOLDER
# Pushes four tiny, made-up images with crane, and makes FOLDER a git repository of recipes and deployment files.
set -euo pipefail
registry=$1 folder=$2
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# install IMAGE PACKAGE VERSION MODULE, with the module's code on stdin
install() {
  local site=$work/$1/usr/local/lib/python3.12/site-packages
  mkdir -p "$site/$2" "$site/$2-$3.dist-info"
  printf 'Name: %s\nVersion: %s\n' "$2" "$3" > "$site/$2-$3.dist-info/METADATA"
  touch "$site/$2/__init__.py"
  cat > "$site/$2/$4"
}

for image in chat:1.0 embed:2.3; do
  install $image vision 5.5 images.py <<'EOF'
def to_array(image, scale):
    check_size(image)
    array = image.numpy()
    return array * scale
EOF
done
install chat:1.0 chat 1.0 sampling.py <<'EOF'
def temperature(request):
    return request.get("temperature", 1.0)
EOF
install embed:2.3 embed 2.3 pooling.py <<'EOF'
def mean(values):
    return sum(values) / len(values)
EOF

# A month later, one bug has been fixed upstream, and the other is in a function with a new name.
install chat:1.1 chat 1.1 sampling.py <<'EOF'
def temperature(request):
    return 1.0 if request.get("temperature") is None else request["temperature"]
EOF
install chat:1.1 vision 5.6 images.py <<'EOF'
def as_numpy(image, scale):
    check_size(image)
    array = image.numpy()
    return array * scale
EOF

mkdir -p "$work/redis:7/usr/bin"
touch "$work/redis:7/usr/bin/redis-server"

for image in chat:1.0 chat:1.1 embed:2.3 redis:7; do
  tar -C "$work/$image" -cf "$work/layer.tar" usr
  crane append --new_layer "$work/layer.tar" --new_tag "$registry/$image"
  crane mutate --set-platform linux/amd64 "$registry/$image"
done

mkdir -p "$folder/deploy"
cp -r "$(dirname "$0")/fixes" "$folder"
for file in compose.yaml batch.yaml; do
  sed "s|REGISTRY|$registry|" "$(dirname "$0")/deploy/$file" > "$folder/deploy/$file"
done
echo "EMBED_IMAGE=$registry/embed:2.3" > "$folder/deploy/.env"
git -C "$folder" init --quiet
git -C "$folder" add .
