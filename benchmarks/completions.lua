-- wrk script: one completion a request, with a random key, on a random work order.
local template, orders, workshops

function init(args)
  orders, workshops = tonumber(args[2]), tonumber(args[3])
  math.randomseed(tonumber(args[4]))
  template = "POST /v1/messages/work_order.complete HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer " .. args[1]
    .. "\r\nContent-Type: application/json\r\nIdempotency-Key: %08x-%08x-%08x-%08x\r\nContent-Length: %d\r\n\r\n%s"
end

local function bits()
  return math.random(0, 0x7fffffff)
end

function request()
  local n = math.random(0, orders - 1)
  local body = string.format('{"number":"MO-%d","workshop":"SHOP-%d","quantity":1}', n, n % workshops)
  return string.format(template, bits(), bits(), bits(), bits(), #body, body)
end

function done(summary, latency)
  local e = summary.errors
  print(string.format("figures %d %d %d %f %f", summary.requests, summary.duration,
    e.connect + e.read + e.write + e.status + e.timeout, latency:percentile(50), latency:percentile(99)))
end
