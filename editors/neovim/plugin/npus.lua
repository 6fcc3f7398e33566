-- Needs Neovim 0.11 or later.
vim.filetype.add({ extension = { npus = "npus" } })
vim.lsp.enable("npus")
