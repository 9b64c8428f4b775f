-- A member that is stopping has its work reclaimed at once.

return fenced(function()
    allow_when_full()
    reclaim(me)
end)
