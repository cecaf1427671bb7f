# Writes a Python function for each operation named on stdin.
echo 'from ._pywrap import call'
while read -r name; do printf '\n\ndef %s():\n    return call("%s")\n' "$name" "$name"; done
