#!/usr/bin/env bash
# Installs the submitted job's code and becomes its agent. Started by harness-agent.service.
set -euo pipefail
: "${CLUSTER:?}" "${BUCKET:?}" "${ROLE:?}" "${GROUP:?}" "${METADATA_URL:?}"

cluster_url="s3://$BUCKET/clusters/$CLUSTER"
job=$(aws s3 cp "$cluster_url/current-job" -)

# Chained, because `set -e` does not apply inside a condition.
install_job() {
  aws s3 cp --recursive --only-show-errors "$cluster_url/jobs/$job/code/" . &&
    python3 -m pip install --quiet --upgrade --target installer uv &&
    installer/bin/uv venv --clear --python "$(cat python-version)" venv &&
    installer/bin/uv pip install --python venv --requirement requirements.txt --constraint constraints.txt &&
    touch installed
}

for _ in 1 2 3; do
  if [[ -f installed ]] || install_job >install.log 2>&1; then
    # shellcheck source=/dev/null
    source venv/bin/activate
    exec python -m harness.cluster.node "$ROLE" --cluster "$CLUSTER" --job "$job" \
      --name "$(cloud-init query instance_id)" \
      --address "$(cloud-init query ds.meta_data.local_ipv4)" \
      --spot-url "$METADATA_URL"
  fi
  sleep 10
done

# No agent will run here. Leave the reason for `harness cluster status`, and stop paying.
aws s3 cp install.log "$cluster_url/jobs/$job/install-$ROLE.log" || true
aws autoscaling set-desired-capacity --auto-scaling-group-name "$GROUP" --desired-capacity 0
