# ccache hashes what this prints in place of the preprocessor's output, which is too little to tell two objects apart:
# it has no columns, no macros, and for nvcc one architecture's code. If this fails, ccache just runs the compiler.
set -o pipefail
text=$TMPDIR/.preprocessed.$$
trap 'rm -f "$text"' EXIT

command=() output= options=
while (($#)); do
  case $1 in
    -o) output=$2; shift 2; continue ;;
    -g*3 | -*record-command-line) options=all ;;
  esac
  command+=("$1")
  shift
done
"${command[@]}" > "$text" || exit

declare -A files
found=$(LC_ALL=C grep -aE '^# 1 "|\.incbin|\.include[[:space:]\\]' "$text")
while IFS='"' read -r start name _; do
  # The assembler would read a file that nothing here has seen, or a name is escaped.
  [[ $start == '# 1 ' && $name != *\\* ]] || exit 1
  [[ -f $name ]] && files[$name]=
done <<< "$found"

if [[ ${command[0]} == */nvcc ]]; then
  options=all listing=()
  for word in "${command[@]}"; do
    [[ $word == -E ]] && word=-M
    listing+=("$word")
  done
  rule=$("${listing[@]}") || exit
  read -d '' -a names <<< "$rule"
  for name in "${names[@]}"; do
    [[ -f $name ]] && files[$name]=
  done
fi

[[ $output ]] && exec > "$output"
cat "$text"
cat -- "${!files[@]}" < /dev/null | b2sum || exit
for word in "${command[@]}"; do
  if [[ $options == all || $word == *-prefix-map=* ]]; then
    word=${word//"$ENVLOCK_WORK"/}
    printf 'option %s\n' "${word//"$ENVLOCK_TOP"/}"
  fi
done
