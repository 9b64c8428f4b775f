-- The three steps of every job's way, any number of each in one call, as a call costs more than a step does. Each
-- is its name and its arguments. Answers {the answer of each}.

local STEPS = { claim = claim, record = record, finish = finish }

return fenced(function()
    allow_when_full()
    local answers = {}
    while has_more() do
        answers[#answers + 1] = STEPS[next_text()]()
    end
    return answers
end)
