-- Makes a session visible to session.list while its first job is still running.

return fenced(function()
    local session, epoch, description = load_session(next_text()), next_text(), next_text()
    if session.owner == me and session.epoch == epoch then
        allow_when_full()
        describe(session, description)
    end
end)
