vim.bo.commentstring = "# %s"
vim.bo.expandtab = true
vim.bo.shiftwidth = 4
vim.bo.softtabstop = -1
-- The layout is Python's, so Python's indenter serves.
vim.bo.indentexpr = "python#GetIndent(v:lnum)"
vim.opt_local.indentkeys:append({ "<:>", "=elif" })

local parser = require("npus").parser()
if parser then
  vim.treesitter.language.add("npus", { path = parser })
  vim.treesitter.start()
  vim.wo[0][0].foldexpr = "v:lua.vim.treesitter.foldexpr()"
end
