local M = {}

--- The checkout that holds this file.
M.root = vim.fn.fnamemodify(vim.uv.fs_realpath(debug.getinfo(1, "S").source:sub(2)), ":h:h:h:h")

--- Compiles the tree-sitter parser into Neovim's cache, unless it is there and newer than its source.
--- @return string? library nil if it cannot be compiled
function M.parser()
  local source = M.root .. "/grammar/tree-sitter-npus/src"
  local library = vim.fn.stdpath("cache") .. "/npus.so"
  local files = { source .. "/parser.c", source .. "/scanner.c" }
  if vim.fn.getftime(library) >= math.max(vim.fn.getftime(files[1]), vim.fn.getftime(files[2])) then
    return library
  end
  vim.fn.mkdir(vim.fs.dirname(library), "p")
  local command = { vim.env.CC or "cc", "-shared", "-fPIC", "-O1", "-I", source, "-o", library, unpack(files) }
  local has_run, output = pcall(vim.fn.system, command)
  if has_run and vim.v.shell_error == 0 then
    return library
  end
  vim.notify("npus: cannot compile the parser: " .. output, vim.log.levels.WARN)
end

return M
