-- Sends the requests of a file in turn, one "PATH [RANGE]" a line, and ends with a line of JSON.
local requests, turn = {}, 0

function init(args)
  for line in io.lines(args[1]) do
    local path, range = line:match("^(%S+) ?(%S*)$")
    local headers = { Range = range ~= "" and range or nil }
    requests[#requests + 1] = wrk.format("GET", path, headers)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary)
  local errors = summary.errors
  print(string.format(
    '{"microseconds": %.0f, "requests": %.0f, "bytes": %.0f, "refused": %d, "broken": %d}',
    summary.duration, summary.requests, summary.bytes, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout))
end
