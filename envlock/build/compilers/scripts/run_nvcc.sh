# nvcc puts its process id in the names of its temporary files, and those in what it makes. Kept files have plain names.
declare -A sources
# The host compiler sees only those files, which are not worth caching or logging.
export CCACHE_DISABLE=1 ENVLOCK_COMPILE_LOG=
for word; do
  case $word in
    -keep* | --keep* | -save-temps | --save-temps | -objtemp | --objdir-as-tempdir | -dryrun | --dryrun) exec "$@" ;;
    *.cu | *.c | *.cc | *.cpp | *.cxx)
      name=${word##*/}
      [[ ${sources[_${name%.*}]} ]] && exec "$@"  # Their files would have the same names.
      sources[_${name%.*}]=1
      ;;
  esac
done
kept=$(mktemp -d) || exit
trap 'rm -rf "$kept"' EXIT
"$@" --keep --keep-dir "$kept"
