local program = vim.fn.executable("npus") == 1 and "npus" or require("npus").root .. "/build/npus"

--- @type vim.lsp.Config
return {
  cmd = { program, "lsp" },
  filetypes = { "npus" },
  root_markers = { ".git" },
  on_attach = function(client, buffer)
    vim.lsp.inlay_hint.enable(true, { bufnr = buffer })
    vim.lsp.completion.enable(true, client.id, buffer)
    if vim.lsp.codelens.enable then
      vim.lsp.codelens.enable(true, { bufnr = buffer })
      return
    end
    -- Before Neovim 0.12, lenses must be asked for.
    local function refresh()
      vim.lsp.codelens.refresh({ bufnr = buffer })
    end
    vim.api.nvim_create_autocmd({ "InsertLeave", "TextChanged" }, { buffer = buffer, callback = refresh })
    refresh()
  end,
}
