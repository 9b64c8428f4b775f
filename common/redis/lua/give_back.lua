-- A worker returns a stateless job that it could not finish, for another to run.

return fenced(function()
    local job, counts_as_attempt = load_job(next_text()), next_flag()
    if job.holder == me then
        allow_when_full()
        if counts_as_attempt then
            abandon(job)
        else
            undo_claim(job)
        end
    end
end)
