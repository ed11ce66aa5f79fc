#!/usr/bin/env bash
# One job on a cluster's node. It reads in/ and leaves in out/ all that goes back to ci-run.
# shellcheck disable=SC1091,SC2154 # in/job sets the variables

if (($#)); then # Slurm, which names the batch's folder
  cd -- "$1/${SLURM_ARRAY_TASK_ID:-0}" || exit
  exec >>log 2>&1
  archive=../../project.tar home=../../home
else # HTCondor, in a sandbox and with next to no environment
  archive=project.tar home=home
  source ./env && rm env || exit
  [[ ${HOME-} ]] || HOME=~
  [[ -w $HOME ]] || HOME=$PWD
  export HOME PATH RUNNER_TEMP=$PWD
fi
here=$PWD
mkdir out && source in/job || exit

if ((!gpus)); then # even if the slot has some: HTCondor reuses one for a job that asks for less
  export CUDA_VISIBLE_DEVICES='' ROCR_VISIBLE_DEVICES=''
elif [[ ${CUDA_VISIBLE_DEVICES-}${ROCR_VISIBLE_DEVICES-}${HIP_VISIBLE_DEVICES-}${ZE_AFFINITY_MASK-} ]]; then
  export CI_GPU_LOCKS=$here/locks # these are ours alone, though other jobs may know theirs by the same numbers
fi
for name in "${runner_files[@]}"; do
  export "$name=$here/out/$name"
done

remove_tree() {
  [[ -O $tree && ! -L $tree ]] || return 0
  rm -rf -- "$tree" 2>/dev/null || { chmod -R u+rwX -- "$tree" && rm -rf -- "$tree"; }
}

tree=${tree:-$here/tree}
if [[ -e $archive ]]; then # or else it runs in the runner's own workspace
  remove_tree
  mkdir -m 700 -- "$tree" || exit
  [[ $keep == stay ]] || trap remove_tree EXIT
  (cd -- "$tree" && tar -xpf -) <"$archive" || exit
  [[ ${GITHUB_ACTIONS-} ]] && export GITHUB_WORKSPACE=$tree
fi

# HTCondor signals this shell alone.
"${python:-python3}" -IS "$home/ci-job" "$job" --root "$tree/$prefix" --home "$home" --brief "$home/brief.json" \
  --results out --handover "$handover" ${steps:+--steps "$steps"} &
child=$!
trap 'kill "$child" 2>/dev/null' TERM INT HUP
until wait "$child"; status=$?; ! kill -0 "$child" 2>/dev/null; do :; done

[[ $keep == send ]] && (cd -- "$tree" && tar -cf - .) >out/tree.tar
exit "$status"
