-- Builds all that a script can reach. Nothing in it leads to a file, a process or a loader of
-- bytecode, and nothing in it but cjson's settings can be changed.
local host = ...

local LONGEST_PATTERN = 100000
local MOST_UNPACKED = 8000

local frozen = {}

local function refuse_write()
  error("Attempt to modify a readonly table", 2)
end

local function freeze(contents)
  local front = setmetatable({}, { __index = contents, __newindex = refuse_write, __metatable = false })
  frozen[front] = true
  return front
end

-- These write past a metatable.
local function guard(write)
  return function(target, ...)
    if frozen[target] then
      refuse_write()
    end
    return write(target, ...)
  end
end
table.insert = guard(table.insert)

-- Lua matches by recursion, one level for each item of the pattern.
for _, name in ipairs({ "find", "match", "gmatch", "gfind", "gsub" }) do
  local search = string[name]
  string[name] = function(text, pattern, ...)
    if type(pattern) == "string" and #pattern > LONGEST_PATTERN then
      error("pattern too complex", 2)
    end
    return search(text, pattern, ...)
  end
end
string.dump = nil
getmetatable("").__metatable = false

math.random, math.randomseed = host.random, host.randomseed

-- Whatever catches an error shows it as text, and cannot catch the one that kills the script.
local function settle(ok, ...)
  if ok then
    return true, ...
  end
  return false, host.caught((...))
end

local resume = coroutine.resume
function coroutine.resume(...)
  return settle(resume(...))
end

-- An address would differ from run to run.
local numbers, last_number = setmetatable({}, { __mode = "k" }), 0
local function without_address(value)
  local text, kind = tostring(value), type(value)
  if kind == "string" or not text:find("^" .. kind .. ": 0x") then
    return text
  end
  if not numbers[value] then
    last_number = last_number + 1
    numbers[value] = last_number
  end
  return ("%s: 0x%08x"):format(kind, numbers[value])
end

-- So would the size of the heap, and with it how far a step of the collector gets.
local HIDDEN = { count = 0, step = true }
local function collect(option, ...)
  local result = collectgarbage(option, ...)
  return host.hides_heap() and HIDDEN[option] or result
end

local function heap_kb()
  return math.floor(collect("count"))
end

local environment
local globals = {
  _VERSION = _VERSION, assert = assert, collectgarbage = collect, error = error,
  gcinfo = heap_kb, getmetatable = getmetatable, ipairs = ipairs, next = next, pairs = pairs,
  rawequal = rawequal, rawget = rawget, rawset = guard(rawset), select = select,
  setmetatable = setmetatable, tonumber = tonumber, tostring = without_address, type = type,
  coroutine = freeze(coroutine), math = freeze(math), string = freeze(string), table = freeze(table),
  bit = freeze(host.bit), cjson = freeze(host.cjson), cmsgpack = freeze(host.cmsgpack),
  struct = freeze(host.struct),
  redis = freeze({
    call = host.call, pcall = host.pcall, log = host.log, setresp = host.setresp,
    sha1hex = host.sha1hex, error_reply = host.error_reply, status_reply = host.status_reply,
    set_repl = host.set_repl, replicate_commands = function() return true end,
    REPL_NONE = 0, REPL_AOF = 1, REPL_REPLICA = 2, REPL_SLAVE = 2, REPL_ALL = 3,
    LOG_DEBUG = 0, LOG_VERBOSE = 1, LOG_NOTICE = 2, LOG_WARNING = 3,
    REDIS_VERSION = "7.2.11", REDIS_VERSION_NUM = 0x07020b,
  }),
}

function globals.pcall(...)
  return settle(pcall(...))
end

function globals.xpcall(body, handler)
  return settle(xpcall(body, function(failure) return handler(host.caught(failure)) end))
end

-- Lua's own check of the range can overflow.
function globals.unpack(list, first, last)
  first, last = tonumber(first or 1), tonumber(last or #list)
  if not (math.abs(first) < 2 ^ 30 and math.abs(last) < 2 ^ 30 and last - first < MOST_UNPACKED) then
    error("too many results to unpack", 2)
  end
  return unpack(list, first, last)
end

function globals.loadstring(code, name)
  if type(code) == "string" and code:byte(1) == 27 then
    return nil, "bytecode is not allowed"
  end
  local loaded, failure = loadstring(code, name)
  return loaded and setfenv(loaded, environment), failure
end

environment = freeze(setmetatable(globals, {
  __index = function(_, name)
    error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
  end,
}))
globals._G = environment

return environment, function(script, keys, arguments)
  globals.KEYS, globals.ARGV = keys, arguments
  local ok, result = xpcall(script, host.describe_failure)
  globals.KEYS, globals.ARGV = nil, nil
  return ok, result
end
