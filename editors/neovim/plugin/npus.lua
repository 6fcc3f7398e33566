-- Needs Neovim 0.11 or later.
vim.filetype.add({ extension = { npus = "npus" } })
vim.lsp.enable("npus")

-- Many colour schemes draw these like their neighbours. A scheme that sets them itself wins.
local looks = {
  ["@type"] = "DiagnosticInfo",
  ["@constant"] = "Number",
  ["@function.macro"] = "Title",
  ["@keyword.exception"] = "DiagnosticWarn",
}
for capture, group in pairs(looks) do
  vim.api.nvim_set_hl(0, capture .. ".npus", { link = group, default = true })
end
