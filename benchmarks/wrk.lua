-- Posts one body, and checks the first number of every reply. `servers.wrk` reads the last line.
local thread, good, wanted
local bad, sent = {}, 0

function setup(own)
  thread = own
end

local function post(kind, body)
  return wrk.format("POST", nil, { ["Content-Type"] = kind }, body)
end

function init(args)
  right, refused, wrong = 0, 0, 0
  wanted, good = tonumber(args[2]), post(args[1], io.open(args[3], "rb"):read("*a"))
  for body in io.lines(args[4]) do
    table.insert(bad, post(args[1], body))
  end
end

function request()
  sent = sent + 1
  return #bad > 0 and sent % 10 == 0 and bad[sent / 10 % #bad + 1] or good
end

function response(status, _, body)
  local got = status == 200 and tonumber(body:match("%-?%d[%d.e+-]*"))
  if got and math.abs(got - wanted) <= 1e-3 * math.abs(wanted) + 1e-5 then
    right = right + 1
  elseif status == 400 then
    refused = refused + 1
  else
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local lost = summary.errors.connect + summary.errors.read + summary.errors.timeout
  local counts = { thread:get("right"), thread:get("refused"), thread:get("wrong") + lost }
  print(latency:percentile(50), table.concat(counts, " "), summary.duration)
end
