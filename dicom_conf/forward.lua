-- Forwards what gbm-cds reads, without waiting for the whole study to be stable, and retries until it is acknowledged.
-- The results that gbm-cds returns need no exception here: it recognises its own objects, and drops them.
local MODALITY = "gbm_cds"
local FORWARDED_BY_INSTANCE = { SM = true, SEG = true, ANN = true, RTSTRUCT = true }
local RETRY_SECONDS = 2

local resourcesByJob = {} -- of the transfers that are running or have failed
local failedJobs = {} -- a queue of job IDs
local probeJob = nil -- while transfers fail, only this one is retried
local isStopping = false

local function submitTransfer(resources)
  local request = DumpJson({ Resources = resources, Synchronous = false }, true)
  local response = RestApiPost("/modalities/" .. MODALITY .. "/store", request)
  if response then
    local jobId = ParseJson(response)["ID"]
    resourcesByJob[jobId] = resources
    return jobId
  end
end

-- Returns the ID of the job that retries, or nil if it would fail again.
local function retryTransfer(jobId)
  local resources, description = resourcesByJob[jobId], RestApiGet("/jobs/" .. jobId)
  if not resources then
    return nil
  end
  resourcesByJob[jobId] = nil
  local series = RestApiGet("/series/" .. resources[1])
  if not (series or RestApiGet("/instances/" .. resources[1])) then
    return nil
  elseif not description then -- the job has left Orthanc's history
    return submitTransfer(resources)
  elseif string.find(description, "0x[Cc]000") then
    -- A corrupt object ends its job. The series' instances are sent singly, so that the others arrive.
    for _, instanceId in ipairs(series and ParseJson(series)["Instances"] or {}) do
      submitTransfer({ instanceId })
    end
    return nil
  end
  resourcesByJob[jobId] = resources
  RestApiPost("/jobs/" .. jobId .. "/resubmit", "{}")
  return jobId
end

local function retryAllTransfers()
  while #failedJobs > 0 do
    retryTransfer(table.remove(failedJobs, 1))
  end
end

function OnStoredInstance(instanceId, tags, metadata, origin)
  if FORWARDED_BY_INSTANCE[tags["Modality"]] then
    submitTransfer({ instanceId })
  end
end

-- A job for each MR slice would take Orthanc longer than the analysis takes.
function OnStableSeries(seriesId, tags, metadata)
  if tags["Modality"] == "MR" then
    submitTransfer({ seriesId })
  end
end

function OnJobSuccess(jobId)
  if resourcesByJob[jobId] then
    resourcesByJob[jobId], probeJob = nil, nil
    retryAllTransfers()
  end
end

function OnJobFailure(jobId)
  if isStopping or not resourcesByJob[jobId] then
    return
  end
  table.insert(failedJobs, jobId)
  if probeJob == nil or probeJob == jobId then
    -- Orthanc 1.10 has no timer. This delays the script's other callbacks, but not reception.
    io.popen("sleep " .. RETRY_SECONDS):close()
    repeat
      probeJob = retryTransfer(table.remove(failedJobs, 1))
    until probeJob or #failedJobs == 0
  end
end

-- Resumes the transfers that were unfinished when Orthanc stopped.
function Initialize()
  local aeTitle = ParseJson(RestApiGet("/modalities?expand"))[MODALITY]["AET"]
  for _, job in ipairs(ParseJson(RestApiGet("/jobs?expand"))) do
    if job["Type"] == "DicomModalityStore" and job["Content"]["RemoteAet"] == aeTitle and job["State"] ~= "Success" then
      resourcesByJob[job["ID"]] = job["Content"]["ParentResources"]
      if job["State"] == "Failure" then
        retryTransfer(job["ID"])
      end
    end
  end
end

-- Orthanc waits for the script to be idle before it stops.
function Finalize()
  isStopping = true
end
