
; install.sh puts these after the grammar's own highlights, where Helix's themes use other names.
(integer) @constant.numeric.integer
(float) @constant.numeric.float
[(true) (false)] @constant.builtin.boolean
["if" "elif" "else"] @keyword.control.conditional
["for" "while"] @keyword.control.repeat
["import" "from"] @keyword.control.import
"return" @keyword.control.return
"assert" @keyword.control.exception
(keyword_argument name: (identifier) @variable.other.member)
