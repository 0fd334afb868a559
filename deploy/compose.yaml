# One node in a container. docs/reference/containers.md explains it.
name: shadowclone-hub

services:
  node:
    image: localhost/shadowclone-hub
    build:
      context: ..
      dockerfile: deploy/Containerfile
    command: [shadowclone-hub, link, --config, /run/config/node.toml]
    # The node's name: the first member of the pool `box`.
    hostname: box-0
    env_file: secrets.env
    restart: unless-stopped
    # A node takes up to 30 s to save its clones and report them.
    stop_grace_period: 45s
    user: "1000:1000"
    read_only: true
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges
      # The sandbox inside makes namespaces and mounts its own /proc, which each default forbids.
      - systempaths=unconfined
      - seccomp=unconfined
      - apparmor=unconfined
    volumes:
      - home:/home/clone
      - ./node.toml:/run/config/node.toml:ro
      - ./gitconfig:/etc/gitconfig:ro
    tmpfs:
      - /tmp:exec,mode=1777

volumes:
  home:
