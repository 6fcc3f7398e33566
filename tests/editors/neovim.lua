-- Opens the file in `arg[1]` with the shipped set-up, uses each feature, and prints what it saw as JSON.
vim.cmd.edit(arg[1])
local seen = { highlights = {} }

local function await(what, is_ready)
  assert(vim.wait(60000, is_ready, 10), "timed out waiting for " .. what)
end

local function go_to(text)
  vim.api.nvim_win_set_cursor(0, { 1, 0 })
  assert(vim.fn.search("\\V" .. text, "c") > 0, text)
end

local function text()
  return table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), "\n")
end

local function floating_text(open)
  local buffer = vim.api.nvim_get_current_buf()
  open()
  await("a floating window", function()
    return vim.b[buffer].lsp_floating_preview
  end)
  local window = vim.b[buffer].lsp_floating_preview
  local lines = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(window), 0, -1, true)
  vim.api.nvim_win_close(window, true)
  vim.b[buffer].lsp_floating_preview = nil
  return table.concat(lines, "\n")
end

local function listed(ask)
  local items
  ask({
    on_list = function(list)
      items = list.items
    end,
  })
  await("a list", function()
    return items
  end)
  return items
end

local function edit(what, start)
  local before = text()
  start()
  await(what, function()
    return text() ~= before
  end)
end

vim.treesitter.get_parser():parse(true)
for _, word in ipairs({ "softmax", "Tensor", '"rows"', "axis", "TwiceRelu", "assert" }) do
  go_to(word)
  local captures = vim.tbl_filter(function(name)
    return name:sub(1, 1) ~= "_"
  end, vim.treesitter.get_captures_at_cursor())
  seen.highlights[word] = captures[#captures]
end
go_to("class Net")
vim.wo.foldmethod = "expr"
seen.fold_level = vim.fn.foldlevel(vim.fn.line(".") + 4)
vim.wo.foldenable = false

await("diagnostics", function()
  return #vim.diagnostic.get(0) > 0
end)
seen.diagnostic = vim.diagnostic.get(0)[1].message
go_to("hiden")
edit("the quick fix", function()
  vim.lsp.buf.code_action({ apply = true })
end)
await("the diagnostic to go", function()
  return #vim.diagnostic.get(0) == 0
end)

go_to("größe =")
seen.hover = floating_text(vim.lsp.buf.hover)
go_to("axis")
seen.signature = floating_text(vim.lsp.buf.signature_help)

await("inlay hints", function()
  return #vim.lsp.inlay_hint.get({ bufnr = 0 }) > 0
end)
seen.hint = vim.lsp.inlay_hint.get({ bufnr = 0 })[1].inlay_hint.label

local client = vim.lsp.get_clients({ name = "npus" })[1]
local function request(method)
  return client:request_sync(method, vim.lsp.util.make_position_params(0, client.offset_encoding), 60000).result
end
go_to("softmax")
seen.completions = vim.tbl_map(function(item)
  return item.label
end, request("textDocument/completion"))
seen.lens = request("textDocument/codeLens")[1].command.title

go_to("dense(x")
seen.definition = listed(vim.lsp.buf.definition)[1].filename
go_to("hidden")
seen.references = #listed(function(options)
  vim.lsp.buf.references(nil, options)
end)
seen.symbols = #listed(vim.lsp.buf.document_symbol)

go_to("größe")
edit("the rename", function()
  vim.lsp.buf.rename("size")
end)
edit("formatting", vim.lsp.buf.format)
seen.text = text() .. "\n"

vim.api.nvim_buf_set_lines(0, 0, -1, true, vim.fn.readfile(arg[2]))
client:notify("workspace/didChangeConfiguration", { settings = { npus = { target = "ethos-u55-128" } } })
await("the CPU operators", function()
  return #vim.diagnostic.get(0, { severity = vim.diagnostic.severity.INFO }) > 0
end)
seen.cpu = vim.diagnostic.get(0)[1].message

io.write(vim.json.encode(seen))
